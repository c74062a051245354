"""Show progress bars with time estimates on stderr."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm


def show_progress[T](items: Iterable[T], title: str, total: int | None = None, completed_count: int = 0) -> Iterator[T]:
    """Yield `items` while showing a progress bar labelled `title`, which runs from `completed_count` to `total`."""
    yield from tqdm(items, title, total, initial=completed_count, mininterval=1.0, smoothing=0.05, dynamic_ncols=True)
