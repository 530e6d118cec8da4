# Builds what `iwarpd run` loads. Needs a C compiler, libibverbs-dev and librdmacm-dev.
OUT ?= $(CURDIR)/../../lib
CFLAGS ?= -g
# -O2 comes last because the dlopen of paths.c must end in a tail call.
FRONT_FLAGS = $(CPPFLAGS) $(CFLAGS) -O2 -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden \
	-ftls-model=initial-exec -shared $(LDFLAGS)
# Preemption by signal would interrupt the program's own system calls.
GO_FLAGS = -tags cabi,netgo -buildmode=c-shared -ldflags='-X runtime.godebugDefault=asyncpreemptoff=1'

.PHONY: all headers $(OUT)/libiwarp-rnic.so

all: $(OUT)/libiwarp.so $(OUT)/libiwarp-dlopen.so $(OUT)/libiwarp-rnic.so $(OUT)/sys

headers:
	@echo | $(CC) -E -include infiniband/verbs.h -include rdma/rdma_user_cm.h - >/dev/null 2>&1 || { \
		echo "iwarpd run needs a C compiler and rdma-core's headers: apt install gcc libibverbs-dev librdmacm-dev"; exit 1; }
	@mkdir -p "$(OUT)"

$(OUT)/libiwarp.so: $(wildcard front/*) calls.h | headers
	$(CC) $(FRONT_FLAGS) -o $@ front/*.c -Wl,-soname,libiwarp.so,--version-script=front/versions.map,-z,defs -ldl -lpthread

# What a dlopen of libibverbs gets: no code, only our symbols and, behind them, the system's.
$(OUT)/libiwarp-dlopen.so: $(OUT)/libiwarp.so
	$(CC) $(FRONT_FLAGS) -o $@ -Wl,--no-as-needed $< -libverbs

$(OUT)/libiwarp-rnic.so: | headers
	CGO_ENABLED=1 CC="$(CC)" go build $(GO_FLAGS) -o $@ .
	@rm $(OUT)/libiwarp-rnic.h

$(OUT)/sys: sysfs.txt | headers
	@rm -rf $@
	@grep -v '^#' $< | while read -r path content; do \
		mkdir -p "$$(dirname "$@/class/$$path")" && echo "$$content" >"$@/class/$$path" || exit; done
