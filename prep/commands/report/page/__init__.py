"""The report's page: findings in, one self-contained HTML file out. `prep.commands.report` does the finding.

model        what the page shows, as plain values of bounded size
thumbnails   stored images as `data:` URLs
page         fills `templates/` and embeds `page.css`

This file imports nothing, because `prep` loads it at start-up.
"""
