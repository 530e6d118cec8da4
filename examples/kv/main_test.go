package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/examples/internal/rnic"
	"github.com/iwarp/iwarp/verbs"
	"github.com/iwarp/iwarp/verbs/verbstest"
)

func Example() {
	main()
	// Output: 4 clients made 100 visits each, and the store counted 400
}

func TestTableHoldsAsManyKeysAsItHasSlots(t *testing.T) {
	client, server := verbstest.Pair(t, verbstest.Options{})
	s := store{
		&rnic.End{CQ: client.CQ, QP: client.QP, MR: client.Register(make([]byte, slotSize), verbs.AccessLocalWrite)},
		server.Register(make([]byte, slots*slotSize), tableAccess).Remote(),
	}
	put := func(key, value string) error { return s.update(t.Context(), key, func(string) string { return value }) }
	if long := strings.Repeat("x", fieldSize); put(long, "value") == nil || put("key", long) == nil {
		t.Error("a text that is too long was taken")
	}
	for i := range slots {
		if err := put(fmt.Sprint("key ", i), fmt.Sprint(i)); err != nil {
			t.Fatal(err)
		}
	}
	if err := put("one more", "value"); !errors.Is(err, errFull) {
		t.Errorf("a key too many gave %v", err)
	}
	for i := range slots + 1 {
		want := fmt.Sprint(i)
		if i == slots {
			want = ""
		}
		if got, err := s.get(t.Context(), fmt.Sprint("key ", i)); got != want || err != nil {
			t.Errorf("key %d has %q (%v), want %q", i, got, err, want)
		}
	}
}
