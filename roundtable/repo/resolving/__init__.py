"""From an import to the files that it means: one resolver for each family of languages."""

from roundtable.repo.resolving.base import Resolver
from roundtable.repo.resolving.ecmascript import EcmaScript
from roundtable.repo.resolving.go import Go
from roundtable.repo.resolving.java import Java
from roundtable.repo.resolving.python import Python
from roundtable.repo.resolving.rust import Rust

RESOLVERS: dict[str, type[Resolver]] = {
    "ecmascript": EcmaScript,
    "go": Go,
    "java": Java,
    "python": Python,
    "rust": Rust,
}
