# Prints the five-point Laplacian of a square grid in Matrix Market format: awk -v side=50 -f poisson.awk
BEGIN {
    n = side * side
    print "%%MatrixMarket matrix coordinate real symmetric"
    print n, n, n + 2 * side * (side - 1)
    for (i = 1; i <= n; i++) {
        print i, i, 4
        if (i % side != 0) print i + 1, i, -1
        if (i + side <= n) print i + side, i, -1
    }
}
