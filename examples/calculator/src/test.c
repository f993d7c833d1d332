#include <stdio.h>

int mean(const int *values, int count);

int main(void) {
    int got = mean((int[]){6, 12, 18}, 3);
    if (got != 12) {
        printf("%s:%d: error: the mean is %d, not 12\n", __FILE__, __LINE__, got);
        return 1;
    }
    puts("1 passed");
    return 0;
}
