"""Random pods of every class, with every kind of demand."""

from tests.cluster.workloads import container
from tests.scheduler.pods import pod

APPS = ("web", "db", "cache")


def any_term(chance):
    app, operator = chance.choice(APPS), chance.choice(["In", "NotIn", "Exists"])
    values = [] if operator == "Exists" else [app]
    selector = chance.choice(
        [
            {"match_labels": {"app": app}},
            {"match_labels": {"app": app}},
            {"match_expressions": [{"key": "app", "operator": operator, "values": values}]},
        ]
    )
    zone = chance.choice(["numa", "socket"])
    return selector | {"zone": zone, "required": chance.random() < 0.7}


def any_pod(chance, name):
    cpu, asks = chance.choice([0.5, 1.5, 1, 2, 2, 3, 4, 6]), {}
    options = [
        ("numa", ["single", "single", "restricted", "spread", "exclusive"], 0.6),
        ("cores", ["whole", "spread", "isolate"], 0.3),
        ("qos", ["reclaimed", "shared", "system"], 0.1),
        ("movable", ["false"], 0.1),
        ("affinity", [[any_term(chance)]], 0.15),
        ("anti_affinity", [[any_term(chance)]], 0.25),
    ]
    for field, values, odds in options:
        if chance.random() < odds:
            asks[field] = chance.choice(values)
    limits = {"cpu": str(cpu), "memory": chance.choice(["1Gi", "1Gi", "40Gi"])}
    containers = [container(resources={"limits": limits})]
    containers += [container("proxy", 0.75)] * (chance.random() < 0.3)
    return pod(name, labels={"app": chance.choice(APPS)}, spec={"containers": containers}, **asks)
