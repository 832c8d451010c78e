"""Resolvers, which find the files that an import refers to. There is one for each family of languages."""

from roundtable.repo.resolvers.base import Resolver
from roundtable.repo.resolvers.ecmascript import EcmaScript
from roundtable.repo.resolvers.go import Go
from roundtable.repo.resolvers.java import Java
from roundtable.repo.resolvers.python import Python
from roundtable.repo.resolvers.rust import Rust

RESOLVERS: dict[str, type[Resolver]] = {
    "ecmascript": EcmaScript,
    "go": Go,
    "java": Java,
    "python": Python,
    "rust": Rust,
}
