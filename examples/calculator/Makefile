test: build/test
	build/test

build/test: src/mean.c src/test.c
	mkdir -p build
	$(CC) -o $@ $^

.PHONY: test
