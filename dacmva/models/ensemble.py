"""Several methods' models as one."""

from dataclasses import replace

from dacmva.models.model import Model
from dacmva.models.routes import Member, Route


def blend(models: dict[str, Model], shares: dict[str, float]) -> Model:
    """The weighted mean of the models' logits, for a patient with the scarce modality alone.

    That is the case that validation scores. Other patients get the first model's prediction.
    """
    lead = next(iter(models.values()))
    networks, members, weights = dict(lead.networks), list(lead.members), {}
    for name, model in models.items():
        route = model.route([lead.scarce])
        assert route
        for member, weight, network in model.parts(route):
            label = member.name if model is lead else f"{name}/{member.name}"
            weights[label] = shares[name] * weight
            if model is not lead:
                networks[label] = network
                members.append(Member(label, member.inputs, [label]))
    alone = Route([lead.scarce], weights)
    routes = [alone if route.inputs == alone.inputs else route for route in lead.routes]
    routes += [alone] * (alone not in routes)
    return replace(lead, networks=networks, members=members, routes=routes)
