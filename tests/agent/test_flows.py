import asyncio
import gc
from concurrent.futures import Future

from sayso.agent.flows import Bell, adrive


def test_a_sleeping_flow_does_not_keep_its_last_step():
    def sleeper(bell):
        yield bell

    def steps():
        gc.collect()
        return sum(type(one) is Future for one in gc.get_objects())

    async def main():
        before, bells = steps(), [Bell() for _ in range(200)]
        sleeping = asyncio.gather(*(adrive(sleeper(bell)) for bell in bells))
        while not all(bell.wake for bell in bells):
            await asyncio.sleep(0.01)
        kept = steps() - before
        for bell in bells:
            bell()
        await sleeping
        return kept

    # Each of the pool's threads may still hold the step that it has just finished.
    assert asyncio.run(main()) < 50
