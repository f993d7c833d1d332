int mean(const int *values, int count) {
    int sum = 0;
    for (int i = 1; i < count; i++)
        sum += values[i];
    return sum / count;
}
