"""The report's page: findings in, one self-contained HTML file out. `prep.commands.report` does the finding.

model        images, pairs and excerpts, as plain values
thumbnails   stored images as `data:` URLs
render       fills `templates/`, and embeds `page.css` and `marks.js`
"""
