#!/usr/bin/env python3
"""Checks that no modules of a crate import each other in a circle.

A module stands for itself and all below it, so the check is between siblings, at every level.
A name that a parent re-exports counts as an import from the module that defines it.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(r'//.*|\br(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|\'(?:\\.|[^\'\\])\'')
USE = re.compile(r"\b(pub(?:\([^)]*\))? )?use ([\w\s:{},*]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def code_of(file: Path) -> str:
    product = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0]
    return COMMENT_OR_LITERAL.sub("", product)


def paths_of(tree: str) -> Iterator[Module]:
    """Expands `a::{b, c::{d, e}}` into a::b, a::c::d and a::c::e."""
    text = re.sub(r" as \w+|\s", "", tree)
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", text):
        expanded = ",".join(group[1] + item for item in group[2].split(",") if item)
        text = text[: group.start()] + expanded + text[group.end() :]
    return (tuple(path.split("::")) for path in text.split(","))


def absolute(path: Module, within: Module) -> Module:
    if path[0] == "crate":
        return path[1:]
    if path[0] == "super":
        return absolute(path[1:], within[:-1]) if path[1:] else within[:-1]
    return within + tuple(part for part in path if part != "self")


def circles_in(source: Path) -> Iterator[str]:
    modules = {
        tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("lib", "main", "mod")): code_of(file)
        for file in sorted(source.rglob("*.rs"))
    }  # fmt: skip
    imports: list[tuple[Module, Module]] = []
    aliases: dict[Module, Module] = {}
    for module, code in modules.items():
        paths = [path for _, tree in USE.findall(code) for path in paths_of(tree)]
        aliases |= {(*module, path[-1]): absolute(path, module) for path in paths}
        paths += [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", code))]
        imports += [(module, absolute(path, module)) for path in paths]

    def defining_module(path: Module, hops: int = 0) -> Module:
        known = max(length for length in range(len(path) + 1) if path[:length] in modules)
        alias = aliases.get(path[: known + 1]) if known < len(path) and hops < 10 else None
        return defining_module(alias + path[known + 1 :], hops + 1) if alias else path[:known]

    siblings: dict[Module, set[Module]] = defaultdict(set)
    for module, path in imports:
        target = defining_module(path)
        for depth, (own, other) in enumerate(zip(module, target, strict=False)):
            if own != other:
                siblings[module[: depth + 1]].add(target[: depth + 1])
                break
    while True:
        try:
            graphlib.TopologicalSorter(siblings).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield f"{source}: " + " uses ".join("::".join(module) for module in circle)
            siblings[circle[0]].remove(circle[1])


def main() -> None:
    sources = [Path(name) for name in sys.argv[1:]] or [*Path().glob("*/src"), *Path().glob("*/*/src")]
    sys.exit("\n".join(circle for source in sorted(sources) for circle in circles_in(source)) or None)


if __name__ == "__main__":
    main()
