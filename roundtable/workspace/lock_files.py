"""The lock files that package managers write, and the manifests that they are made from."""

_PYTHON, _NODE = ("pyproject.toml",), ("package.json",)
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")

# These are exact names. A pattern such as `*.lock` would let any file pass for a lock file.
MANIFESTS_BY_LOCK_FILE: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), _PYTHON),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"), _NODE),
    **dict.fromkeys(("bun.lock", "bun.lockb"), _NODE),
    **dict.fromkeys(("gradle.lockfile", "buildscript-gradle.lockfile", "settings-gradle.lockfile"), _GRADLE),
    "Pipfile.lock": ("Pipfile",),
    "pixi.lock": ("pixi.toml", *_PYTHON),
    "deno.lock": ("deno.json", "deno.jsonc", *_NODE),
    "go.sum": ("go.mod",),
    "go.work.sum": ("go.work",),
    "Cargo.lock": ("Cargo.toml",),
    "Gemfile.lock": ("Gemfile",),
    "composer.lock": ("composer.json",),
    "mix.lock": ("mix.exs",),
    "pubspec.lock": ("pubspec.yaml",),
    "Podfile.lock": ("Podfile",),
    "Package.resolved": ("Package.swift",),
    "Cartfile.resolved": ("Cartfile",),
    "conda-lock.yml": ("environment.yml", "environment.yaml", *_PYTHON),
    "conan.lock": ("conanfile.py", "conanfile.txt"),
    "Chart.lock": ("Chart.yaml",),
    "rebar.lock": ("rebar.config",),
    "stack.yaml.lock": ("stack.yaml",),
    "flake.lock": ("flake.nix",),
    "MODULE.bazel.lock": ("MODULE.bazel",),
}
MANIFESTS = frozenset(name for names in MANIFESTS_BY_LOCK_FILE.values() for name in names)
