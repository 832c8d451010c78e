"""The examples at the end of each command's --help. A test parses every one."""

_RUN, _DEBATE, _CLAIM = "20260314-091500-b5fd15", "ses_b492d5097322", "claim-3021b30b5b"
_APPROVAL = "approval-5145794b79"

EXAMPLES: dict[str, list[str]] = {
    "": [
        'roundtable do "Accept trailing commas in lists"',
        "roundtable run project.yaml",
        'roundtable debate "Postgres or Redis for the queue?" --agents claude,codex',
        "roundtable run --help",
    ],
    "doctor": ["roundtable doctor", "roundtable doctor project.yaml", "roundtable doctor --bundle bug.json"],
    "new": ['roundtable new --objective "Accept trailing commas in lists"'],
    "init": ["roundtable init", "roundtable init --root ~/code/shop"],
    "login": ["roundtable login claude", "roundtable login codex -- --device-auth"],
    "image": ["roundtable image --build", "roundtable image | podman build -t roundtable-agent -"],
    "completion": [
        'eval "$(roundtable completion bash)"   # in ~/.bashrc',
        'eval "$(roundtable completion zsh)"    # in ~/.zshrc, after compinit',
        "roundtable completion fish | source    # in ~/.config/fish/config.fish",
    ],
    "do": [
        'roundtable do "Accept trailing commas in lists"',
        'roundtable do "Fix the typo in the help text" --quick --with claude',
        "roundtable do - --context crash.log --max-cost 3 < task.md",
        'roundtable do "Add CSV export, with tests and docs" --team',
    ],
    "run": [
        "roundtable run project.yaml",
        "roundtable run project.yaml --resume",
        'roundtable run --goal "Add CSV export, with tests and docs" --auto',
    ],
    "continue": [
        'roundtable continue "Accept them in tuples too"',
        f"roundtable continue --run {_RUN} --max-cost 15",
    ],
    "plan": ["roundtable plan", f"roundtable plan --edit --run {_RUN}"],
    "start": ["roundtable start", "roundtable start --address 127.0.0.1:7200"],
    "cancel": [f"roundtable cancel --run {_DEBATE}"],
    "debate": [
        'roundtable debate "Postgres or Redis?" --agents claude,codex --rounds 2',
        "roundtable debate - --agents claude,codex,gemini --blind --vote < question.md",
        f'roundtable debate "And at ten times the load?" --extend {_DEBATE}',
    ],
    "debates": ["roundtable debates"],
    "agents": ["roundtable agents"],
    "say": [
        f'roundtable say --run {_RUN} "Keep the old flag working."',
        f'roundtable say --run {_RUN} --to engineer --now "Stop: the bug is in lexer.py."',
        f'roundtable say --run {_DEBATE} "We cannot add a new service."',
    ],
    "ui": ["roundtable ui", f"roundtable ui --run {_RUN}"],
    "watch": ["roundtable watch --follow", "roundtable watch --after 120 --json"],
    "table": ["roundtable table"],
    "ps": ["roundtable ps"],
    "approvals": ["roundtable approvals", f"roundtable approvals {_APPROVAL}"],
    "approve": [f"roundtable approve {_APPROVAL}"],
    "deny": [f'roundtable deny {_APPROVAL} --reason "Keep the old login."'],
    "rollback": ["roundtable rollback tx-f4da212284"],
    "runs": ["roundtable runs", "roundtable runs project.yaml --json"],
    "report": [
        "roundtable report project.yaml",
        "roundtable report --html > report.html",
        f"roundtable report --run {_DEBATE} --html --output debate.html",
    ],
    "audit": ["roundtable audit project.yaml | less"],
    "clean": ["roundtable clean project.yaml", "roundtable clean --all"],
    "mcp": ["roundtable mcp config claude", "roundtable mcp inspect"],
    "mcp call": [
        "roundtable mcp call --tool table.get_state",
        "roundtable mcp call --tool task.create --args-file task.json",
    ],
    "mcp config": ["roundtable mcp config codex", "roundtable mcp config claude --hooks"],
    "mcp inspect": ["roundtable mcp inspect"],
    "mcp serve": ["roundtable mcp serve"],
    "mcp stdio": ["roundtable mcp stdio --root ~/code/shop --autostart"],
    "claims": ["roundtable claims claim --agent ann --path cart.py", "roundtable claims list"],
    "claims check": ["roundtable claims check cart.py --agent bob"],
    "claims claim": [
        "roundtable claims claim --agent ann --path cart.py --symbol Cart.add",
        "roundtable claims claim --agent bob --resource-id 'glob:docs/*.md' --wait 60",
    ],
    "claims expire": ["roundtable claims expire"],
    "claims hook": ["roundtable claims hook < tool-call.json"],
    "claims list": ["roundtable claims list --status active --agent ann"],
    "claims reconcile": ["roundtable claims reconcile --agent ann"],
    "claims release": [f"roundtable claims release --claim {_CLAIM} --actor ann"],
    "claims renew": [f"roundtable claims renew --claim {_CLAIM} --actor ann --ttl 1800"],
    "claims revoke": [f'roundtable claims revoke --claim {_CLAIM} --reason "Ann has left."'],
    "sessions": ["roundtable sessions"],
    "sessions end": ["roundtable sessions end --session s1"],
    "sessions heartbeat": ["roundtable sessions heartbeat --session s1"],
    "sessions register": [
        "roundtable sessions register --id s1 --agent ann --run r1 --adapter codex --cwd ."
    ],
    "resume": ["roundtable resume --agent ann", "roundtable resume --session s1"],
    "symbols": ["roundtable symbols --path src/cart.py"],
}
