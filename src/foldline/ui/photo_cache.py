"""Cache uploaded photos in memory, with their descriptors."""

import hashlib
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldline.core.errors import InputError
from foldline.core.io.photos import read_photo
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.template_fit import TemplateFit
from foldline.ui.errors import PhotoNotOpenError

_MAX_PHOTO_COUNT = 4


@dataclass(frozen=True)
class UploadedPhoto:
    """An uploaded photo holds an image file's name and content, with its descriptors and its template fit."""

    id: str
    name: str
    content: bytes
    photo: DescribedPhoto
    # None if the template does not fit; `layout_error` then gives the reason.
    layout: TemplateFit | None
    layout_error: str | None

    def get_template_fit(self) -> TemplateFit:
        """Return the template's fit to the garment, or raise InputError if there is none."""
        if self.layout is None:
            raise InputError(self.layout_error)
        return self.layout


class PhotoCache:
    """The cache holds the most recently uploaded photos by content hash, with their descriptors from `model`."""

    def __init__(self, model: DescriptorModel) -> None:
        self._model = model
        self._photos: dict[str, UploadedPhoto] = {}
        self._lock = threading.Lock()

    def add_photo(self, name: str, content: bytes) -> UploadedPhoto:
        """Decode `content`, the bytes of the image file `name`, and cache and return the photo with its descriptors."""
        with self._lock:
            uploaded = self._describe_photo(name, content)
            others = [other for other in self._photos.values() if other.id != uploaded.id]
            self._photos = {entry.id: entry for entry in [*others, uploaded][-_MAX_PHOTO_COUNT:]}
        return uploaded

    def get_photo(self, photo_id: str) -> UploadedPhoto:
        """Return the cached photo whose ID is `photo_id`, or raise PhotoNotOpenError if there is none."""
        uploaded = self._photos.get(photo_id)
        if uploaded is None:
            raise PhotoNotOpenError("The server no longer has this photo. Open the photo again; your plan is kept.")
        return uploaded

    def _describe_photo(self, name: str, content: bytes) -> UploadedPhoto:
        # Stored labels name their image by this ID, so it must not change.
        photo_id = hashlib.sha256(content).hexdigest()[:16]
        photo = DescribedPhoto(self._model, _decode_image(name, content))
        try:
            layout = TemplateFit.from_photo(photo)
            photo.check_class(is_flat=True)
        except InputError as error:
            return UploadedPhoto(photo_id, name, content, photo, None, str(error))
        return UploadedPhoto(photo_id, name, content, photo, layout, None)


def _decode_image(name: str, content: bytes) -> np.ndarray:
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        path = Path(directory, "photo")
        path.write_bytes(content)
        try:
            return read_photo(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error
