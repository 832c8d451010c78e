"""The environment variables that are safe to pass to any program, by what they are for.

Each constant is a regular expression for their names.
"""

# Each names a file of trusted certificates.
CA_BUNDLES = (
    r"(NIX_)?SSL_CERT_FILE|(REQUESTS|CURL|AWS)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|(PIP|DENO)_CERT|GIT_SSL_CAINFO"
    r"|CARGO_HTTP_CAINFO|(?i:NPM_CONFIG_CAFILE)|YARN_HTTPS_CA_FILE_PATH|BUNDLE_SSL_CA_CERT|COMPOSER_CAFILE"
    r"|HTTPLIB2_CA_CERTS|GRPC_DEFAULT_SSL_ROOTS_FILE_PATH|CODEX_CA_CERTIFICATE"
)
PRIVACY = (
    r"DO_NOT_TRACK|(\w+_)?DISABLE_(TELEMETRY|ERROR_REPORTING)|\w+_TELEMETRY_(DISABLED|OPTOUT)"
    r"|\w+_NO_ANALYTICS"
)
# What any program needs to start, find its login and reach the network.
BASIC = (
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LANGUAGE|LC_\w+|XDG_\w+|DBUS_SESSION_BUS_ADDRESS"
    r"|(DY)?LD_LIBRARY_PATH|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_DIR|NODE_USE_SYSTEM_CA|UV_NATIVE_TLS"
    rf"|{CA_BUNDLES}|{PRIVACY}"
)

# Each names a folder that holds a toolchain, which bubblewrap shows.
TOOLCHAIN_FOLDERS = r"(JAVA|JDK|MAVEN|M2|GRADLE|ANDROID)_HOME|GOROOT|DOTNET_ROOT"
# Those that choose among the host's toolchains. They work under bubblewrap, and mean nothing in an image.
TOOLCHAINS = rf"{TOOLCHAIN_FOLDERS}|(CARGO|RUSTUP)_HOME|RUSTUP_TOOLCHAIN|GOTOOLCHAIN|(PYENV|RBENV)_VERSION"
# Those that lead to the caches and version managers in the user's own folders, which no sandbox shows.
USER_TOOLS = (
    r"GO(PATH|BIN|CACHE|MODCACHE)|(GRADLE_USER|PNPM|VOLTA|COREPACK|GEM)_HOME|GEM_PATH|(NVM|SDKMAN)_DIR"
    r"|(PYENV|RBENV)_ROOT|(ASDF|MISE)_(DATA_)?DIR"
)
