"""Load SAM or SAM 2, the two versions of Segment Anything, behind one interface."""

import pickle
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from foldline.core.errors import InputError
from foldline.core.io.model_hub import load_model_with_cache
from foldline.learning.compute import enable_mixed_precision, get_compute_device

DEFAULT_SAM_MODEL = "facebook/sam2.1-hiera-tiny"
# From an RGB image and n x 2 prompts in pixels, to 3n low-resolution logit maps that span the image, and 3n scores.
Segmenter = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_PINNED_REVISIONS = {
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/sam2.1-hiera-small": "ee5bba1d82bb8749febdf90f45e84b687142ba03",
    "facebook/sam2.1-hiera-base-plus": "b7320756a13354e7530a63935656d35b2f91a290",
    "facebook/sam2.1-hiera-large": "665f8e2ad61cf5f53d65644ff27c8ee525124610",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "facebook/sam-vit-large": "6851e0441005b0fb96f2cc4dfac472f3d1b14af1",
    "facebook/sam-vit-huge": "87aecf0df4ce6b30cd7de76e87673c49644bdf67",
}
_CHECKPOINT_TYPES_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}
_CHECKPOINT_REMEDY = f"Give one of Meta's sam_vit_*.pth files, or a hub id such as {DEFAULT_SAM_MODEL}."


@cache
def load_segmenter(source: str) -> Segmenter:
    """Return a cached segmentation function for the Segment Anything model at `source`.

    `source` is a checkpoint file of the original SAM, a model directory, or a hub id with an optional @REVISION.
    """
    if Path(source).is_file() or Path(source).suffix in (".pth", ".pt"):
        return partial(_segment_with_predictor, _load_checkpoint(Path(source)))
    return partial(_segment_with_transformers, *_load_pretrained(source))


def _load_pretrained(source: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name = source
    revision = ""
    if not Path(source).is_dir():
        name, _, revision = source.partition("@")
    revision = revision or _PINNED_REVISIONS.get(name, "main")
    try:
        model_type = load_model_with_cache(transformers.AutoConfig.from_pretrained, name, revision=revision).model_type
        if model_type == "sam":
            classes = (transformers.SamProcessor, transformers.SamModel)
        elif model_type in ("sam2", "sam2_video"):
            classes = (transformers.Sam2Processor, transformers.Sam2Model)
        else:
            raise InputError(
                f"--sam {source} is a '{model_type}' model. Give a SAM or SAM 2 model, such as {DEFAULT_SAM_MODEL}."
            )
        processor_class, network_class = classes
        processor = load_model_with_cache(processor_class.from_pretrained, name, revision=revision)
        network = load_model_with_cache(network_class.from_pretrained, name, revision=revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the Segment Anything model '{source}'. Check its name and connect to Hugging Face once, "
            "or give a model directory or a checkpoint file with --sam."
        ) from error
    return processor, network.to(get_compute_device()).eval()


def _load_checkpoint(path: Path) -> Any:
    from segment_anything import SamPredictor, sam_model_registry

    try:
        # The package's own loader leaves `weights_only` to the environment.
        weights = torch.load(path, map_location="cpu", weights_only=True)
        model_type = _CHECKPOINT_TYPES_BY_WIDTH[weights["image_encoder.pos_embed"].shape[-1]]
        network = sam_model_registry[model_type]()
        network.load_state_dict(weights)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {_CHECKPOINT_REMEDY}") from error
    except (pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold the weights of the original SAM. {_CHECKPOINT_REMEDY}") from error
    return SamPredictor(network.to(get_compute_device()))


def _segment_with_transformers(
    processor: Any, network: Any, image: np.ndarray, prompts_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    points = [prompts_px[:, None].tolist()]
    inputs = processor(images=image, input_points=points, input_labels=[[[1]] * len(prompts_px)], return_tensors="pt")
    with torch.no_grad(), enable_mixed_precision():
        output = network(**inputs.to(get_compute_device()), multimask_output=True)
    logits = _convert_to_numpy(output.pred_masks[0].flatten(0, 1))
    if network.config.model_type == "sam":
        logits = _remove_padding(logits, image)
    return logits, _convert_to_numpy(output.iou_scores.flatten())


def _segment_with_predictor(predictor: Any, image: np.ndarray, prompts_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    resized_prompts_px = predictor.transform.apply_coords(prompts_px[:, None], image.shape[:2])
    points = torch.as_tensor(resized_prompts_px, dtype=torch.float32, device=get_compute_device())
    labels = torch.ones(points.shape[:2], dtype=torch.int, device=get_compute_device())
    with enable_mixed_precision():
        predictor.set_image(image)
        _, scores, logits = predictor.predict_torch(points, labels, multimask_output=True)
    return _remove_padding(_convert_to_numpy(logits.flatten(0, 1)), image), _convert_to_numpy(scores.flatten())


def _remove_padding(logits: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the maps `logits` cropped to the area that corresponds to `image`.

    The original SAM pads its input at the bottom and right, whereas SAM 2 resizes it.
    """
    height, width = np.rint(np.divide(image.shape[:2], max(image.shape[:2])) * logits.shape[1:]).astype(int)
    return logits[:, :height, :width]


def _convert_to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()


def convert_logits_to_mask(logits: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the boolean mask where the low-resolution map `logits` is positive, resized to the size of `image`."""
    return cv2.resize(logits, image.shape[1::-1]) > 0
