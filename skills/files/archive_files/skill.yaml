name: archive_files
version: 1.0.1
tier: L2
owner: workplace
teams: [analytics, commerce, support]
description: Use when the user wants a folder tidied, with its files sorted into subfolders by type.
not_for: Deleting, compressing or backing up files.
keywords: [tidy folder, organize files, sort by type, 整理文件, 文件归档]
examples:
  - Tidy my downloads folder
  - Sort the files on my desktop by type
  - Organize this folder into images and documents
  - This directory is a mess, put the files into subfolders
  - 帮我整理一下下载文件夹
  - 把桌面的文件按类型归档
parameters:
  folder:
    type: string
    required: true
    minLength: 1
    example: Downloads
    description: A folder that the host has granted, or a path from there to one inside it.
    err_prompt: Which folder should I tidy?
  dry_run:
    type: boolean
    default: false
    description: Only say what would move.
sample_call: {folder: ., dry_run: true}
returns:
  type: object
  required: [moved, left, dry_run]
  properties:
    moved: {type: array, items: {type: object, required: [from, to]}}
    left: {type: array, items: {type: object, required: [file, reason]}}
access: {files: write}
timeout_ms: 30000
