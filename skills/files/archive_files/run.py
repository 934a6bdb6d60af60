from itertools import chain, count
from pathlib import Path

from skillramp import SkillError

KINDS = {
    "archives": "7z bz2 gz rar tar xz zip",
    "audio": "aac flac m4a mp3 wav",
    "documents": "doc docx md odt pdf ppt pptx txt",
    "images": "gif heic jpeg jpg png svg webp",
    "spreadsheets": "csv ods tsv xls xlsx",
    "video": "avi mkv mov mp4 webm",
}
KIND_OF = {f".{ending}": kind for kind, endings in KINDS.items() for ending in endings.split()}


def run(params, context):
    granted = context.folders or [context.scratch]
    named = [(each / params["folder"]).resolve() for each in granted]
    folder = next(filter(Path.is_dir, named), named[0])
    if not any(folder.is_relative_to(each.resolve()) for each in granted):
        raise SkillError(f"The host has not granted {params['folder']}.", "PERMISSION_DENIED")
    if not folder.is_dir():
        raise SkillError(f"There is no folder {params['folder']} among those of the host.")

    moved, left, planned = [], [], set()
    for file in sorted(folder.iterdir()):
        if file.name.startswith(".") or file.is_symlink() or not file.is_file():
            continue
        try:
            target = free_name(folder / KIND_OF.get(file.suffix.lower(), "other"), file, planned)
            if not params["dry_run"]:
                move(file, target)
        except OSError as error:
            left.append({"file": file.name, "reason": error.strerror})
            continue
        planned.add(target)
        moved.append({"from": file.name, "to": target.relative_to(folder).as_posix()})
    return {"moved": moved, "left": left, "dry_run": params["dry_run"]}


def free_name(subfolder, file, planned):
    names = chain([file.name], (f"{file.stem} ({number}){file.suffix}" for number in count(2)))
    targets = (subfolder / name for name in names)
    return next(each for each in targets if each not in planned and not each.exists())


def move(file, target):
    target.parent.mkdir(exist_ok=True)
    # A rename would replace a file that appeared a moment ago. A link fails instead.
    target.hardlink_to(file)
    file.unlink()
