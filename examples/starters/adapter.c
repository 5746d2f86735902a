/* An adapter in C, for the text protocol. Put a call to your own code in dbscan().
 *
 *     cc -O2 adapter.c -o adapter
 *     dbscan-spec conform --protocol text -- ./adapter
 */
#include <stdio.h>
#include <stdlib.h>

enum { NOISE = -1 };

static int are_neighbours(const double *p, const double *q, size_t d, double eps) {
    double sum = 0;
    for (size_t k = 0; k < d; k++) sum += (p[k] - q[k]) * (p[k] - q[k]);
    return sum <= eps * eps;
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* Point p is points[p * d] to points[p * d + d - 1]. Fill in n labels. */
static void dbscan(const double *points, size_t n, size_t d, double eps, size_t min_pts,
                   long *labels) {
    char *core = allocate(n, 1);
    size_t *stack = allocate(n, sizeof *stack);
    for (size_t p = 0; p < n; p++) {
        size_t count = 0;
        for (size_t q = 0; q < n && count < min_pts; q++)
            count += are_neighbours(points + p * d, points + q * d, d, eps);
        core[p] = count >= min_pts;
        labels[p] = NOISE;
    }
    long cluster = 0;
    for (size_t seed = 0; seed < n; seed++) {
        if (!core[seed] || labels[seed] != NOISE) continue;
        size_t height = 0;
        stack[height++] = seed;
        labels[seed] = cluster;
        while (height > 0) {
            size_t p = stack[--height];
            for (size_t q = 0; q < n; q++) {
                if (labels[q] != NOISE || !are_neighbours(points + p * d, points + q * d, d, eps))
                    continue;
                labels[q] = cluster;
                if (core[q]) stack[height++] = q;
            }
        }
        cluster++;
    }
    free(core);
    free(stack);
}

static int bad_input(void) {
    fputs("expected n d eps min_pts, then n lines of d numbers\n", stderr);
    return 1;
}

int main(void) {
    size_t n, d, min_pts;
    double eps;
    if (scanf("%zu %zu %lf %zu", &n, &d, &eps, &min_pts) != 4) return bad_input();
    double *points = allocate(n, (d ? d : 1) * sizeof *points);
    long *labels = allocate(n, sizeof *labels);
    for (size_t i = 0; i < n * d; i++)
        if (scanf("%lf", &points[i]) != 1) return bad_input();
    dbscan(points, n, d, eps, min_pts, labels);
    for (size_t p = 0; p < n; p++) printf("%ld\n", labels[p]);
    free(points);
    free(labels);
    return 0;
}
