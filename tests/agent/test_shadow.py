from pathlib import Path

import pytest

from sayso import SaysoError, Staged, ToolError
from sayso.stagers import FileStager


@pytest.fixture
def site(shop, tmp_path):
    root = tmp_path / "site"
    root.mkdir()
    (root / "a.txt").write_text("one\n")
    files = FileStager(root, staging=tmp_path / "staging")

    @shop.gate.tool(shadow=files, human_only_if="args.content == 'sacred'")
    def write(path: str, content: str) -> str:
        if content == "fails":
            raise OSError("disk full")
        files.write(path, content)
        return "written"

    return root


def write(shop, path, content):
    return shop.call("write", {"path": path, "content": content})


def leftovers(site):
    return list((site.parent / "staging").glob("*"))


def test_a_staged_change_leaves_the_target_untouched_until_promoted(shop, site):
    outcome = write(shop, "a.txt", "two\n")
    assert (outcome.status, outcome.result) == ("staged", "a.txt would be changed.")
    assert "NOT live" in outcome.message
    assert "-one\n+two\n" in shop.reviewer.pending()[0].preview.diff
    assert write(shop, "a.txt", "two\n").id == outcome.id
    assert (site / "a.txt").read_text() == "one\n"
    assert shop.approved(outcome).result == "written"
    assert ((site / "a.txt").read_text(), leftovers(site)) == ("two\n", [])


def test_another_process_promotes_what_a_process_that_has_gone_staged(sync_shop, tmp_path):
    (tmp_path / "site").mkdir()
    setup = f"""
from sayso.stagers import FileStager
files = FileStager({str(tmp_path / "site")!r}, staging={str(tmp_path / "staging")!r})
gate.tool(name='write', shadow=files)(lambda path, content: files.write(path, content))
"""
    stage = "gate.run('t').call('write', {'path': 'a', 'content': 'new'}, wait=0)"
    sync_shop.process(setup + stage).communicate()
    sync_shop.reviewer.approve(sync_shop.reviewer.pending()[0].id)
    assert not (tmp_path / "site" / "a").exists()
    sync_shop.process(setup + "gate.worker().drain()").communicate()
    assert ((tmp_path / "site" / "a").read_text(), leftovers(tmp_path / "site")) == ("new", [])


@pytest.mark.parametrize("end", ["reject", "expire"])
def test_rejection_and_expiry_discard_the_staged_copy(shop, site, end):
    outcome = write(shop, "new/b.txt", "two")
    assert leftovers(site)
    shop.reviewer.reject(outcome.id) if end == "reject" else shop.clock.advance("30m")
    assert shop.gate.worker().drain() == 1
    assert (leftovers(site), (site / "new").exists()) == ([], False)


def test_promotion_refuses_a_target_that_changed_since_the_preview(shop, site):
    outcome = write(shop, "a.txt", "two\n")
    (site / "a.txt").write_text("someone else\n")
    assert shop.approved(outcome).code == "TARGET_CHANGED"
    assert ((site / "a.txt").read_text(), leftovers(site)) == ("someone else\n", [])


def test_staged_calls_are_promoted_in_order_and_stop_at_the_first_failure(shop, site):
    changes = [("a.txt", "two\n"), ("a.txt", "three\n"), ("b.txt", "fails"), ("c.txt", "never")]
    staged = [write(shop, *change) for change in changes]
    assert "-two\n+three\n" in staged[1].action.preview.diff
    shop.reviewer.promote([outcome.id for outcome in reversed(staged)])
    assert shop.resume(staged[-1]).code == "EARLIER_CALL_FAILED"
    assert [shop.resume(o).status for o in staged] == [
        "succeeded",
        "succeeded",
        "failed",
        "blocked",
    ]
    assert {file.name: file.read_text() for file in site.iterdir()} == {"a.txt": "three\n"}


def test_a_promotion_with_one_call_that_is_not_staged_promotes_none(shop, site):
    staged, other = write(shop, "a.txt", "two"), shop.refund()
    with pytest.raises(SaysoError, match="Nothing was promoted"):
        shop.reviewer.promote([staged.id, other.id])
    assert shop.resume(staged).status == "staged"


def test_a_staged_call_cannot_be_edited_away_from_its_preview(shop, site):
    with pytest.raises(SaysoError, match="preview"):
        shop.reviewer.approve(write(shop, "a.txt", "two").id, {"content": "other"})


def test_the_file_stager_refuses_paths_that_leave_its_root(shop, site):
    (site / "link").symlink_to(site.parent)
    for path in ("../out", str(site.parent / "out"), "link/out", ".", "a\0b"):
        assert write(shop, path, "x").code == "STAGING_FAILED"
    assert (shop.reviewer.pending(), (site.parent / "out").exists()) == ([], False)


def test_what_is_human_only_is_never_staged(shop, site):
    assert (write(shop, "a.txt", "sacred").status, leftovers(site)) == ("handed_off", [])


def test_a_stager_that_fails_never_falls_back_to_the_live_tool(shop):
    shop.gate.tool(name="pay", shadow=lambda amount: 1 / amount)(lambda amount: shop.ledger.add(1))
    assert (shop.call("pay", {"amount": 0}).status, shop.effects) == ("failed", [])
    assert shop.call("pay", {"amount": 2}).result == 0.5


def test_an_async_stager_can_show_rows(shop):
    async def stage(name):
        return Staged("1 row", before=[{"name": "a"}], after=[{"name": name}])

    shop.gate.tool(name="rename", shadow=stage)(lambda name: shop.ledger.add(name))
    outcome = shop.call("rename", {"name": "b"})
    assert (outcome.action.preview.after, shop.effects) == ([{"name": "b"}], [])
    assert (shop.approved(outcome).status, shop.effects) == ("succeeded", [("b",)])


def test_a_path_object_that_leaves_the_root_is_refused_in_words(tmp_path):
    with pytest.raises(ToolError, match="outside the folder"):
        FileStager(tmp_path).resolve(Path("../secrets"))


def test_a_second_edit_says_that_it_depends_on_the_first_and_waits_for_it(shop, site):
    first, second = write(shop, "a.txt", "two\n"), write(shop, "a.txt", "three\n")
    assert shop.reviewer.card(write(shop, "b.txt", "other").id).warnings == []
    assert shop.approved(second).status == "approved"
    shop.clock.advance("5m")
    [warning] = shop.reviewer.card(second.id).warnings
    assert (warning.code, warning.action) == ("BUILDS_ON", first.id)
    shop.reviewer.approve(first.id)
    shop.gate.worker().drain()
    assert (site / "a.txt").read_text() == "three\n"


def test_a_second_edit_is_blocked_in_the_name_of_a_first_that_was_rejected(shop, site):
    first, second = write(shop, "a.txt", "two\n"), write(shop, "a.txt", "three\n")
    shop.rejected(first)
    assert "did not go live (rejected)" in shop.reviewer.card(second.id).warnings[0].text
    blocked = shop.approved(second)
    assert blocked.code == "EARLIER_CALL_FAILED"
    assert "depends on an earlier staged change, which ended as rejected" in blocked.message
    assert first.action.summary in blocked.message
    assert (site / "a.txt").read_text() == "one\n"


def test_a_blocked_edit_does_not_quote_a_first_that_is_in_another_queue(shop, site):
    shop.deployment.apply('[queues.legal]\nowner = "cy"')
    first, second = write(shop, "a.txt", "private"), write(shop, "a.txt", "public")
    shop.reviewer.move(first.id, "legal")
    shop.deployment.reviewer("cy").reject(first.id)
    assert shop.approved(second).action.error.endswith(f"ended as rejected (action {first.id}).")


def test_a_call_builds_only_on_an_earlier_staged_call_of_its_run(sync_shop):
    shop = sync_shop
    shop.gate.tool(name="put", shadow=lambda base: Staged(builds_on=base))(lambda base: None)
    own, foreign = (shop.call("put", {"base": None}, run=run).id for run in ("ticket", "other"))
    bases = [own, foreign, shop.refund().id, "act_" + "7" * 16, "act_0"]
    kept = [shop.call("put", {"base": base}).action.builds_on for base in bases]
    assert kept == [own, None, None, None, None]
