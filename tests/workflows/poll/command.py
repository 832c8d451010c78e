"""The command that starts a poll. In the product, this would be a module of `roundtable.cli`."""

import click

from roundtable.cli.options import environment, json_option, root_option
from roundtable.cli.progress import Progress
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, client_for
from roundtable.client.launch import Launch
from roundtable.views.store import Store
from tests.workflows.poll.preflight import preflight


@click.command()
@click.argument("question")
@click.option("--resume")
@root_option
@json_option
def poll(question, resume, root, as_json):
    env = environment()
    spec = preflight(root, env, question, resume)
    root.create()
    with RunFollower(
        Launch(spec), env, client_for(spec, env), Progress(Store.of(root), spec.run_id)
    ) as follower:
        with follower.following():
            follower.wait()
        return show_verdict(root.folder, follower.run(), project=root.path, as_json=as_json)
