size = 3
squares = [n * n for n in range(size)]
table = {n: n for n in squares if n}
for n in squares: size += n  # noqa: E701
total = sum(n for n in squares)
a = 1
b = 2
c = 3
d = 4
e = 5
print(total)
