import asyncio
import pdb


async def doubled(number):
    await asyncio.sleep(0)
    return 2 * number


async def main():
    size, kept = 21, 0
    await pdb.set_trace_async(header="waiting")
    size += 1
    size += 2
    size += 3
    print(size, kept)


asyncio.run(main())
