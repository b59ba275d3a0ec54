from typing import get_args

from sayso.core.query import Conclusion
from sayso.requests.actions import ListActions
from sayso.requests.signals import ListSpotChecks, SpotCheck
from tests.service.learning.conftest import LearningShop


def test_tools_are_ranked_and_each_figure_has_its_calls(deployment):
    deployment.apply("[tools.tag]\nspot_check = 1.0")
    shop, newer = LearningShop(deployment), LearningShop(deployment, version="v2")
    shop.decide("approved", 2)
    shop.refund()
    slow = shop.gate.run("slow").call("close_account", {"user": "u"}, wait=0)
    shop.reviewer.extend(slow.id, "3d")
    shop.clock.advance("2d")
    shop.reviewer.complete(slow.id)
    newer.decide("edited")
    newer.decide("rejected", 2)
    shop.call("search", {"query": "a look-up is not counted"})
    shop.tag(), newer.tag()
    for ok, action in enumerate(shop.ask(ListSpotChecks())):
        shop.reviewer.service.ask(SpotCheck(action.id, bool(ok)))

    stats = shop.stats()
    ranked = [(one.tool, one.trouble) for one in stats.tools]
    assert ranked == [("refund", 4), ("tag", 1), ("close_account", 0)]
    assert [(one.version, one.decided) for one in stats.versions] == [("v1", 3), ("v2", 3)]
    for stats in (shop.stats(), shop.stats(days=1)):
        for one in stats.rates:
            which = {"tool": one.tool, "version": one.version, "since": stats.since}
            for ending in get_args(Conclusion):
                listed = shop.reviewer.service.ask(ListActions(endings=(ending,), **which)).actions
                assert len(listed) == getattr(one, ending.replace("spot_", "spot_checks_"))
    by_lead = ListActions(endings=("spot_failed", "expired"), decided_by="Lead")
    assert [action.tool for action in shop.ask(by_lead).actions] == ["tag"]
