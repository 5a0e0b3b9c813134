from litesmith.cli.main import run

run()
