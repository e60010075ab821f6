/* Rust's standard library imports this function, which Windows 10 has and Wine 8 lacks. */
int SystemFunction036(void *bytes, unsigned len);
int ProcessPrng(void *bytes, unsigned long long len) { return SystemFunction036(bytes, len) & 1; }
