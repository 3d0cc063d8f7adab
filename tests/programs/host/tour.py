"""Something for every pdb command to do."""
import sys


def total(count, *rest, scale=1):
    result = 0
    for i in range(count):
        result += i * scale
    return result


def evens(limit):
    for number in range(limit):
        yield 2 * number


class Account:
    def withdraw(self, amount):
        if amount > 10:
            raise ValueError("too much")
        return amount


def main():
    first = total(4, "extra")
    table = {name: list(range(20)) for name in "ab"}
    for even in evens(2):
        print("even", even)
    try:
        Account().withdraw(11)
    except ValueError as error:
        print("refused:", error)
    second = total(3, scale=2)
    return first, second, table


print("arguments", sys.argv[1:])
main()
print("done")
