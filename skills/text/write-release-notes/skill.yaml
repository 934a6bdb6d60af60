type: instructions
version: 1.0.0
tier: L2
owner: workplace
teams: [analytics, commerce, support]
not_for: Text about figures; use draft_commentary.
keywords: [release notes, changelog, 发布说明, 更新日志]
examples:
  - Write the release notes for version 2.4
  - Turn these commits into a changelog for customers
  - Announce what is new and fixed in this release
  - 根据这些提交写一份发布说明
  - 帮我写这个版本的更新日志
