"""Messages for the operating system's errors, which name the file and the fix."""

import errno

_MAKE_WRITABLE = "change the permissions of that file or its folder, or use another place"
FIXES = {
    errno.ENOSPC: "the disk is full, so free some space",
    errno.EDQUOT: "your disk quota is used up, so free some space",
    errno.EFBIG: "raise the limit on a file's size with `ulimit -f`",
    errno.EROFS: "mount it for writing, or use another place",
    errno.EACCES: _MAKE_WRITABLE,
    errno.EPERM: _MAKE_WRITABLE,
    errno.EMFILE: "raise the limit with `ulimit -n 1024`, or in a new shell if this one has lowered it",
    errno.ENFILE: "end some programs, or raise the kernel's fs.file-max",
}


def fix_for(error: OSError) -> str:
    """Return what the user can do about an error, or "" if no advice holds for all errors of its kind."""
    return FIXES.get(error.errno or 0, "")


def explain(error: BaseException) -> str:
    """Return an error's message. For an `OSError` that is "FILE: CAUSE; FIX", as far as those are known."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "; ".join(filter(None, (cause, fix_for(error))))
