"""What a compiled function does to the lists, dicts and objects that it is given, so that each call can do it again.

The function is traced on a copy of them.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from ._tree import attributes

# The keys that lead to a container; all its keys afterwards; and the values that are new.
Edit: TypeAlias = tuple[tuple[Any, ...], list[Any], dict[Any, Any]]
Snapshot: TypeAlias = list[tuple[tuple[Any, ...], Any, dict[Any, Any]]]


def _items(obj: Any) -> dict[Any, Any] | None:
    if isinstance(obj, list | tuple):
        return dict(enumerate(obj))
    return dict(obj) if isinstance(obj, dict) else attributes(obj)


def _containers(obj: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, dict[Any, Any]]]:
    if (items := _items(obj)) is not None:
        yield path, obj, items
        for key, part in items.items():
            yield from _containers(part, (*path, key))


def snapshot(tree: Any) -> Snapshot:
    return list(_containers(tree, ()))


def since(before: Snapshot) -> list[Edit]:
    edits = []
    for path, container, old in before:
        items = _items(container) or {}
        new = {key: value for key, value in items.items() if key not in old or old[key] is not value}
        if new or list(items) != list(old):
            edits.append((path, list(items), new))
    return edits


def _follow(tree: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        tree = tree[key] if isinstance(tree, list | tuple | dict) else getattr(tree, key)
    return tree


def apply(edits: list[Edit], tree: Any) -> None:
    for container, (_, keys, new) in zip([_follow(tree, edit[0]) for edit in edits], edits, strict=True):
        old = _items(container) or {}
        items = {key: new[key] if key in new else old[key] for key in keys}
        if isinstance(container, list):
            container[:] = items.values()
        elif isinstance(container, dict):
            container.clear()
            container.update(items)
        else:
            for name in old.keys() - items.keys():
                object.__delattr__(container, name)
            for name, value in new.items():
                object.__setattr__(container, name, value)
