"""A small project in each language. A `-> paths` comment says where a line's imports lead; `-` is outside."""

import re

import pytest

from roundtable.config.root import Root
from roundtable.repo.dependencies import Dependencies
from roundtable.repo.visible import VisibleFiles

PYTHON = {
    "src/shop/__init__.py": "from .cart import Cart  # -> src/shop/cart.py",
    "src/shop/cart.py": """
import json, shop.pay.card as card  # -> - src/shop/pay/card.py
from . import prices, VERSION  # -> src/shop/prices.pyi src/shop/__init__.py
from .... import beyond  # -> -
text = "import shop.json"
def late():
    from .pay import *  # -> src/shop/pay/__init__.py
""",
    "src/shop/json.py": "",
    "src/shop/prices.pyi": "",
    "src/shop/pay/__init__.py": "",
    "src/shop/pay/card.py": "from ..cart import a, b  # -> src/shop/cart.py",
    "plugins/extra/__init__.py": "",
    "tests/helpers.py": "",
    "tests/test_cart.py": """
from shop import cart  # -> src/shop/cart.py
import helpers, extra  # -> tests/helpers.py plugins/extra/__init__.py
""",
}
GO = {
    "go.mod": "module example.com/shop\n",
    "shop.go": "package shop",
    "cart/cart.go": 'package cart\nimport _ "example.com/shop" // -> .\n',
    "cart/total.go": "package cart",
    "cart/cart_test.go": "package cart",
    "tools/go.mod": 'module "example.com/kit/v2"\n',
    "tools/kit.go": "package kit",
    "vendor/example.org/dep/dep.go": "package dep",
    "cmd/main.go": """package main
import (
	"fmt" // -> -
	c "example.com/shop/cart" // -> cart
	"example.com/shopcart" // -> -
	`example.com/kit/v2` // -> tools
	"example.org/dep" // -> vendor/example.org/dep
)
""",
}
ECMASCRIPT = {
    "base.json": '{"extends": "./web/tsconfig", "compilerOptions": {"paths": {"@/*": ["web/lib/*"]}}}',
    "web/tsconfig.json": '{"extends": "../base", /* both are allowed: */ "include": ["a/*", "*/b"],}',
    "web/app.tsx": """
import React from "react"; // -> -
import type { A } from "./lib/types.js"; // -> web/lib/types.ts
export * from "./lib"; // -> web/lib/index.ts
import "@/style.css?inline"; // -> web/lib/style.css
import old = require("../old/a.cjs"); // -> old/a.cjs
const lazy = () => import("@shop/ui"); // -> ui/src/start.jsx
import "../../beyond"; // -> -
""",
    "web/lib/index.ts": "import { B } from '@/types'; // -> web/lib/types.ts",
    "web/lib/types.ts": "import '.'; // -> web/lib/index.ts",
    "web/lib/style.css": "",
    "ui/package.json": '{"name": "@shop/ui", "main": "dist/out.js", "source": "src/start.jsx"}',
    "ui/src/start.jsx": "",
    "old/package.json": "{ being edited",
    "old/jsconfig.json": '{"compilerOptions": {"baseUrl": ".", "paths": {"nick": ["b.mjs"], "odd": 1}}}',
    "old/a.cjs": "require('nick'); require('c'); log('./d'); require(name); // -> old/b.mjs old/c.js",
    "old/b.mjs": "import '@shop/ui/start'; // -> ui/src/start.jsx",
    "old/c.js": "",
}
RUST = {
    "Cargo.toml": '[package]\nname = "my-shop"\n',
    "broken/Cargo.toml": "package = 1",
    "src/lib.rs": """
mod cart; // -> src/cart.rs
pub mod pay; // -> src/pay/mod.rs
use std::{fmt, io::Read as R}; // -> - -
pub use cart::item::Item; // -> src/cart/item.rs
""",
    "src/cart.rs": """
mod item; // -> src/cart/item.rs
use crate::{pay::{self, card::Card}, Error}; // -> src/lib.rs src/pay/mod.rs src/pay/card.rs
mod tests { use super::*; }
""",
    "src/cart/item.rs": """
use super::Cart; // -> src/cart.rs
mod tests { use super::super::super::pay::*; } // -> src/pay/mod.rs
""",
    "src/pay/mod.rs": "use self::card::Card; // -> src/pay/card.rs",
    "src/pay/card.rs": "",
    "tests/buy.rs": "mod common; // -> tests/common/mod.rs\nuse my_shop::pay::Pay; // -> src/pay/mod.rs",
    "tests/common/mod.rs": "",
}
JAVA = {
    "main/shop/App.java": """
import java.util.List; // -> -
import shop.cart.Cart.Line; // -> main/shop/cart/Cart.java
import static shop.pay.Card.*; // -> main/shop/pay/Card.java
""",
    "main/shop/cart/Cart.java": "",
    "main/shop/pay/Card.java": "",
    "main/workshop/pay/Card.java": "",
    "test/shop/pay/Fake.java": "",
    "test/shop/AppTest.java": "import shop.pay.*; // -> main/shop/pay test/shop/pay",
}
PROJECTS = {"python": PYTHON, "go": GO, "ecmascript": ECMASCRIPT, "rust": RUST, "java": JAVA}


def marked_in(text):
    lines = enumerate(text.split("\n"), 1)
    return sorted((number, path) for number, line in lines for path in line.partition("-> ")[2].split())


def is_imported_by(path, text):
    package = [] if path.endswith("_test.go") else [path.rpartition("/")[0] or "."]
    return any(target in (path, *package) for _, target in marked_in(text))


@pytest.mark.parametrize("texts", PROJECTS.values(), ids=PROJECTS)
def test_imports_and_importers(project, texts):
    project.write({path: re.sub(r"-> .*", "", text) for path, text in texts.items()})  # less the answers
    files = VisibleFiles(Root.at(project.repo, project.env), project.env)
    for path in (path for path in texts if not re.search(r"\.(json|toml|mod|css)$", path)):
        dependencies = Dependencies(files, path)
        imports = sorted((each.line, each.path or "-") for each in dependencies.imports())
        assert imports == marked_in(texts[path]), path
        importers = [hit.path for hit in dependencies.importers(100, None).hits]
        assert importers == sorted(other for other in texts if is_imported_by(path, texts[other])), path
