from roundtable.config.cluster import Needs
from roundtable.config.load import load_root_config
from roundtable.executors.environment import RunEnvironment
from roundtable.store.project_folder import new_run_id
from tests.workflows.poll.spec import PollSpec


def preflight(root, env, question, run_id=None):
    config, document = load_root_config(root, env)
    environment = RunEnvironment(config, document, env, root.folder, default_sandbox="host")
    environment.require_ready(Needs(providers=config.providers_of(config.agents.values())))
    factory = environment.request_factory(root.path, print)
    return PollSpec(
        run_id=run_id or new_run_id(),
        folder=root.folder,
        budget=config.budget,
        secrets=environment.secrets,
        question=question,
        seats={name: factory.templates(agent, lambda _: "answer") for name, agent in config.agents.items()},
    )
