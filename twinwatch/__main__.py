from twinwatch.jobs.cli import app

app(prog_name="twinwatch")
