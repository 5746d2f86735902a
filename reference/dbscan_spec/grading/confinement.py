"""The Linux restrictions that a child process applies to itself between fork and exec.

Landlock restricts files, signals and tracing. Seccomp blocks what Landlock does not cover, such as
UDP and Unix sockets. A mount namespace, where the system permits one, makes /dev/shm private
and all other mounts read-only.
"""

import ctypes
import errno
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

assert sys.platform == "linux"

import resource  # noqa: E402

from landlock import FSAccess, Ruleset, landlock_abi_version, plumbing  # noqa: E402

MAX_FILE_BYTES = 50 * 2**20
#: The first Landlock ABI versions that restrict truncation, and signals.
_MIN_LANDLOCK_ABI = 3
_SIGNAL_LANDLOCK_ABI = 6
_TASK_ALLOWANCE = 256
_NOBODY_UID = 65534

# Constants from the kernel's and libseccomp's headers.
_PR_SET_PDEATHSIG, _PR_SET_SECUREBITS, _PR_SET_CHILD_SUBREAPER, _PR_CAP_AMBIENT = 1, 28, 36, 47
_SECBIT_NO_SETUID_FIXUP, _PR_CAP_AMBIENT_RAISE = 4, 2
_CAP_DAC_OVERRIDE, _CAPABILITY_VERSION_3 = 1, 0x20080522
_MS_BIND, _MS_PRIVATE, _MOUNT_ATTR_RDONLY, _AT_RECURSIVE = 0x1000, 0x40000, 1, 0x8000
_SYS_MOUNT_SETATTR, _SYS_LANDLOCK_CREATE_RULESET = 442, plumbing.SYSCALL_CREATE_RULESET
_LANDLOCK_SCOPE_SIGNAL = 2
_SCMP_ACT_ALLOW, _SCMP_ACT_ERRNO, _SCMP_CMP_NE, _SCMP_CMP_MASKED_EQ = 0x7FFF0000, 0x50000, 1, 7

#: Each rule is a list of system calls, the errno that they return instead of running, and an
#: optional condition: (argument index, comparison, operands). With errno 0, a call does nothing.
_SECCOMP_RULES: list[tuple[str, int, tuple[int, ...]]] = [
    ("socket io_uring_setup add_key keyctl request_key mq_open mq_unlink", errno.EACCES, ()),
    ("shmget shmat shmctl semget semop semtimedop semctl", errno.EACCES, ()),
    ("msgget msgsnd msgrcv msgctl", errno.EACCES, ()),
    # One socket of a datagram pair can send to any Unix socket.
    ("socketpair", errno.EACCES, (1, _SCMP_CMP_MASKED_EQ, 2, 2)),
    ("prlimit64", errno.EPERM, (0, _SCMP_CMP_NE, 0)),  # The limits of another process.
    ("fallocate", errno.EOPNOTSUPP, ()),  # It would fill a disk between two measurements.
    # Landlock does not protect metadata. A linker needs mode 0o700 for its output.
    ("chmod fchmod", 0, (1, _SCMP_CMP_NE, 0o700)),
    ("fchmodat", 0, (2, _SCMP_CMP_NE, 0o700)),
    ("chown fchown lchown fchownat utime utimes futimesat utimensat", 0, ()),
    ("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", 0, ()),
]
#: fchmodat2, setxattrat, removexattrat and file_setattr, which libseccomp 2.5 cannot name.
_RECENT_METADATA_SYSCALLS = (452, 463, 466, 469)

_libc = ctypes.CDLL(None, use_errno=True)


def _call_libc(name: str, *arguments: object) -> int:
    """Call the C function ``name``, passing integers as longs; raise ``OSError`` on failure."""
    widened = (ctypes.c_long(x) if isinstance(x, int) else x for x in arguments)
    result: int = getattr(_libc, name)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _pack_uint64(*values: int) -> ctypes.Array[ctypes.c_uint64]:
    return (ctypes.c_uint64 * len(values))(*values)


class _ArgumentComparison(ctypes.Structure):
    """libseccomp's ``struct scmp_arg_cmp``."""

    _fields_ = (
        ("arg", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("datum_a", ctypes.c_uint64),
        ("datum_b", ctypes.c_uint64),
    )


@cache
def _build_seccomp_filter() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """Return libseccomp and a filter context with ``_SECCOMP_RULES``, not yet loaded."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_SCMP_ACT_ALLOW))
    rules = [
        (library.seccomp_syscall_resolve_name(name.encode()), error, condition)
        for names, error, condition in _SECCOMP_RULES
        for name in names.split()
    ]
    rules += [(number, errno.ENOSYS, ()) for number in _RECENT_METADATA_SYSCALLS]
    for number, error, condition in rules:
        comparison = ctypes.byref(_ArgumentComparison(*condition))
        action = _SCMP_ACT_ERRNO | error
        if library.seccomp_rule_add_array(context, action, number, bool(condition), comparison):
            raise OSError(f"libseccomp rejected the rule for system call {number}")
    return library, context


def check_support() -> None:
    """Raise ``OSError`` if children cannot be confined."""
    ctypes.set_errno(0)  # The landlock package treats a stale errno as a failure.
    if (abi := landlock_abi_version()) < _MIN_LANDLOCK_ABI:
        raise OSError(f"Landlock has ABI version {abi}; expected {_MIN_LANDLOCK_ABI} (Linux 6.2)")
    _build_seccomp_filter()


def set_subreaper(is_enabled: bool) -> None:
    """Set whether this process, rather than init, adopts its orphaned descendants."""
    _call_libc("prctl", _PR_SET_CHILD_SUBREAPER, is_enabled, 0, 0, 0)


def _make_mounts_read_only(directory: Path) -> None:
    """Make every mount read-only, except ``directory`` and a new /dev/shm."""
    uid, gid = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWNS | (os.CLONE_NEWUSER if uid else 0))
    if uid:
        Path("/proc/self/setgroups").write_bytes(b"deny")
        Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (uid, uid))
        Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (gid, gid))

    def set_attributes(path: bytes, flags: int, enabled: int, disabled: int) -> None:
        attributes = _pack_uint64(enabled, disabled, _MS_PRIVATE, 0)
        _call_libc("syscall", _SYS_MOUNT_SETATTR, -1, path, flags, attributes, 32)

    # Private first, so that no later mount propagates to the parent's namespace.
    set_attributes(b"/", _AT_RECURSIVE, 0, 0)
    _call_libc("mount", bytes(directory), bytes(directory), None, _MS_BIND, None)
    set_attributes(b"/", _AT_RECURSIVE, _MOUNT_ATTR_RDONLY, 0)
    set_attributes(bytes(directory), 0, 0, _MOUNT_ATTR_RDONLY)
    if not directory.is_relative_to("/dev/shm"):
        _call_libc("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=%d" % MAX_FILE_BYTES)


def _drop_privileges() -> None:
    """Drop capabilities, and replace root with nobody, to whom ``RLIMIT_NPROC`` applies.

    Root keeps ``CAP_DAC_OVERRIDE`` to reach the files that Landlock allows, whoever owns them.
    """
    capability_mask = 0
    if os.getuid() == 0:
        with suppress(OSError):  # A container may lack the capabilities, or the user id.
            _call_libc("prctl", _PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP, 0, 0, 0)
            capability_mask = 1 << _CAP_DAC_OVERRIDE
            os.setuid(_NOBODY_UID)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3)
    _call_libc(
        "capset", header, (ctypes.c_uint32 * 6)(capability_mask, capability_mask, capability_mask)
    )
    if capability_mask:
        _call_libc("prctl", _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE, 0, 0)


def _limit_tasks() -> None:
    """Allow between one and two times ``_TASK_ALLOWANCE`` more processes and threads.

    ``RLIMIT_NPROC`` counts all of the user's tasks, even those outside a container, which /proc
    does not list. So their number is found by raising the limit until a fork succeeds.
    """
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NPROC)
    ceiling = 2**22 if hard_limit == resource.RLIM_INFINITY else hard_limit
    for limit in range(_TASK_ALLOWANCE, ceiling - _TASK_ALLOWANCE, _TASK_ALLOWANCE):
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, hard_limit))
        with suppress(BlockingIOError):
            os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", ""], {}), 0)
            ceiling = limit + _TASK_ALLOWANCE
            break
    resource.setrlimit(resource.RLIMIT_NPROC, (ceiling, ceiling))


class _ScopedRuleset(Ruleset):  # type: ignore[misc]
    """A ruleset that also blocks signals to outside processes, which the package cannot express."""

    def __post_init__(self) -> None:
        attributes = _pack_uint64(self.restrict_rules, 0, _LANDLOCK_SCOPE_SIGNAL)
        descriptor = _call_libc("syscall", _SYS_LANDLOCK_CREATE_RULESET, attributes, 24, 0)
        object.__setattr__(self, "_fd", descriptor)


def apply_restrictions(
    directory: Path, readable: Collection[Path], listable: Collection[Path]
) -> None:
    """Restrict this process and its descendants, which may write only under ``directory``.

    They may also read and execute the paths in ``readable``, and list the directories in
    ``listable``.
    """
    with suppress(OSError):  # Docker and Ubuntu deny namespaces to unprivileged users.
        _make_mounts_read_only(directory)
    os.chdir(directory)
    os.umask(0o077)
    _drop_privileges()
    _call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _limit_tasks()
    for kind, limit in ((resource.RLIMIT_FSIZE, MAX_FILE_BYTES), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # The hard limit is already lower.
            resource.setrlimit(kind, (limit, limit))

    ctypes.set_errno(0)
    ruleset = _ScopedRuleset() if landlock_abi_version() >= _SIGNAL_LANDLOCK_ABI else Ruleset()
    read, write = FSAccess.READ_FILE | FSAccess.EXECUTE, FSAccess.WRITE_FILE | FSAccess.TRUNCATE
    ruleset.allow(directory)
    ruleset.allow(os.devnull, rules=read | write)
    for path in readable:
        ruleset.allow(path, rules=read | FSAccess.READ_DIR if path.is_dir() else read)
    ruleset.allow(*listable, rules=FSAccess.READ_DIR)
    with suppress(FileNotFoundError):  # The C library keeps multiprocessing's semaphores here.
        ruleset.allow("/dev/shm", rules=read | write | FSAccess.MAKE_REG | FSAccess.REMOVE_FILE)
    ruleset.apply()
    library, context = _build_seccomp_filter()
    if library.seccomp_load(context):
        raise OSError("the kernel rejected the seccomp filter")
