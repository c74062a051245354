"""Handle the requests that list, add, correct and delete a photo's point labels."""

import threading
from collections import Counter
from pathlib import Path

from foldline.api.results import JsonObject
from foldline.core.errors import InputError
from foldline.core.io.files import write_atomically
from foldline.core.io.images import IMAGE_SUFFIXES
from foldline.teaching.plan_from_clicks import is_on_garment
from foldline.ui.errors import ConfirmationRequiredError
from foldline.ui.label_table import LabelChange, PointLabel, apply_changes, read_labels
from foldline.ui.paths import resolve_path_within
from foldline.ui.photo_cache import PhotoCache, UploadedPhoto


class LabelHandlers:
    """These handlers read and edit the point labels in data/photos/ of `workspace`, for the cached `photos`."""

    def __init__(self, workspace: Path, photos: PhotoCache) -> None:
        self._directory = workspace / "data/photos"
        self._table_path = self._directory / "clicked.csv"
        self._photos = photos
        self._lock = threading.Lock()

    def list_labelled_photos(self) -> list[JsonObject]:
        """Return each image that has labels, with its garment's name and its label count."""
        labels = read_labels(self._table_path)
        garments = {label.image: label.garment for label in labels}
        counts = Counter(label.image for label in labels)
        return [{"image": image, "garment": garments[image], "label_count": count} for image, count in counts.items()]

    def get_labelled_photo(self, image: str) -> Path:
        """Return the path of the photo named `image` in the label table. Raise InputError if it has no labels."""
        if not any(label.image == image for label in read_labels(self._table_path)):
            raise InputError(f"{image} has no labels. Reload the page.")
        return resolve_path_within(self._directory, image.replace("\\", "/"))

    def get_labels(self, photo_id: str) -> JsonObject:
        """Return the `labels` of the photo `photo_id`, and the `image` name that a new label on it must have."""
        uploaded = self._photos.get_photo(photo_id)
        labels = read_labels(self._table_path)
        images = self._find_images(uploaded, labels)
        return {"image": images[0], "labels": [label.model_dump() for label in labels if label.image in images]}

    def change_labels(self, photo_id: str, changes: list[LabelChange], confirmed: bool = False) -> JsonObject:
        """Apply `changes` to the labels of the photo `photo_id`, and return the updated result of `get_labels`.

        A point off the garment raises ConfirmationRequiredError unless `confirmed` is set.
        """
        uploaded = self._photos.get_photo(photo_id)
        with self._lock:
            images = self._find_images(uploaded, read_labels(self._table_path))
            for change in changes:
                if any(label.image not in images for label in (change.before, change.after) if label is not None):
                    raise InputError("The labels were changed in another window or program. Try again.")
                _validate_change(uploaded, change, confirmed)
            for image in {change.after.image for change in changes if change.after is not None}:
                self._store_image(uploaded, image)
            apply_changes(self._table_path, changes)
        return self.get_labels(photo_id)

    def _find_images(self, uploaded: UploadedPhoto, labels: list[PointLabel]) -> list[str]:
        """Return the image names in `labels` that refer to the photo `uploaded`, followed by its default name."""
        images = dict.fromkeys(label.image for label in labels)
        suffix = Path(uploaded.name).suffix.lower()
        default_image = uploaded.id + (suffix if suffix in IMAGE_SUFFIXES else "")
        return [*(image for image in images if self._is_same_photo(uploaded, image)), default_image]

    def _is_same_photo(self, uploaded: UploadedPhoto, image: str) -> bool:
        if Path(image).name == image and Path(image).stem == uploaded.id:
            return True
        path = self._directory / image.replace("\\", "/")
        return path.is_file() and path.stat().st_size == len(uploaded.content) and path.read_bytes() == uploaded.content

    def _store_image(self, uploaded: UploadedPhoto, image: str) -> None:
        path = self._directory / image.replace("\\", "/")
        if not path.exists():
            with write_atomically(path) as partial_path:
                partial_path.write_bytes(uploaded.content)


def _validate_change(uploaded: UploadedPhoto, change: LabelChange, confirmed: bool) -> None:
    """Raise InputError if `change` sets a value that is invalid on the photo `uploaded`, unless `confirmed` is set.

    Only modified values are checked, so that a row with one invalid value can still be corrected or restored.
    """
    before = change.before
    after = change.after
    if after is None or confirmed:
        return
    photo = uploaded.photo
    is_moved = before is None or before.pixel != after.pixel
    if is_moved and not photo.garment_mask.any():
        raise InputError(uploaded.layout_error)
    if is_moved and photo.get_bounds_error(after.pixel):
        raise InputError("That point is outside the photo. Nothing was changed.")
    if (
        before is None or before.region != after.region
    ) and after.region not in photo.descriptor_map.template_grid.garment_class.regions:
        raise InputError("Choose the region first, then click the point.")
    if (before is None or before.garment != after.garment) and not after.garment.strip():
        raise InputError("Enter the garment's name. Use the same name on every photo of one garment.")
    if is_moved and not is_on_garment(photo, after.pixel):
        raise ConfirmationRequiredError(f"That point seems to be off the garment. Label it as {after.region} anyway?")
