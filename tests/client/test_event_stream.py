from concurrent.futures import ThreadPoolExecutor

from tests.helpers import eventually


def test_all_waiters_of_a_process_share_one_stream(shop, server):
    asked = [shop.refund(amount) for amount in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(shop.resume, outcome, 100) for outcome in asked]
        eventually(lambda: server.listeners)
        for outcome in asked:
            assert server.listeners == 1
            shop.reviewer.approve(outcome.id)
        assert {wait.result().status for wait in waits} == {"succeeded"}
