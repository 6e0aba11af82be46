"""Reading all files of a run or a job, to show that a command has changed nothing."""


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def read_modification_times(directory):
    """Return the time of each file's last write, which also reveals a write of equal content."""
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}
