package main

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestSizesAsTyped(t *testing.T) {
	for typed, want := range map[string]int{
		"0": 0, "64": 64, "010": 10, " 64 ": 64, "64B": 64, "64 bytes": 64, "64k": 64 << 10, "64K": 64 << 10, "4KiB": 4096,
		"4 kB": 4096, "4Ki": 4096, "1.5k": 1536, ".5M": 512 << 10, "1M": 1 << 20, "1MB": 1 << 20, "1g": 1 << 30,
	} {
		var got sizeValue
		if err := got.Set(typed); err != nil || int(got) != want {
			t.Errorf("%q gave %d and %v, want %d", typed, got, err, want)
		}
	}
	for typed, want := range map[string]string{
		"": "such as", "k": "such as", "-1": "such as", "4x": "such as", "1,024": "such as", "1e3": "such as", "64i": "such as",
		"1.5": "whole number", "0.3k": "whole number", "99999999999999999999": "too large", "9999999999999g": "too large",
	} {
		if err := new(sizeValue).Set(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", typed, err, want)
		}
	}
}

func TestDurationsAsTyped(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"0": 0, "2": 2 * time.Second, "2s": 2 * time.Second, "2 S": 2 * time.Second, "2sec": 2 * time.Second, "2 seconds": 2 * time.Second,
		".5": 500 * time.Millisecond, "500ms": 500 * time.Millisecond, "5msec": 5 * time.Millisecond, "1min": time.Minute, "1m30s": 90 * time.Second,
	} {
		var got durationValue
		if err := got.Set(typed); err != nil || time.Duration(got) != want {
			t.Errorf("%q gave %v and %v, want %v", typed, &got, err, want)
		}
	}
	for _, typed := range []string{"", ".", "-1", "-1s", "soon", "1,5", "1 5", "1:30", "99999999999999"} {
		if err := new(durationValue).Set(typed); err == nil {
			t.Errorf("%q was accepted", typed)
		}
	}
}

func TestAddressesAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"host":                 "host:7174",
		"host:":                "host:7174",
		"\thost:9000\r\n":      "host:9000",
		"9000":                 "127.0.0.1:9000",
		":9000":                "127.0.0.1:9000",
		"0.0.0.0":              "0.0.0.0:7174",
		"::":                   "[::]:7174",
		"::1":                  "[::1]:7174",
		"[::1]":                "[::1]:7174",
		"[::1]:9000":           "[::1]:9000",
		"2001:db8::7174":       "[2001:db8::7174]:7174",
		"fe80::1%eth0":         "[fe80::1%eth0]:7174",
		"tcp://host":           "host:7174",
		"TCP://[::1]:9000/":    "[::1]:9000",
		"sctp://host":          "sctp://host:7174",
		"SCTP+UDP://host:9000": "sctp+udp://host:9000",
		"sctp+udp://host?a=1":  "sctp+udp://host:7174?a=1",
		"sctp://a:1,b:1":       "sctp://a:1,b:1",
	} {
		if got, err := completeAddress(typed); err != nil || got != want {
			t.Errorf("%q gave %q and %v, want %q", typed, got, err, want)
		}
	}
	for typed, want := range map[string]string{
		"": "is empty", "host:70000": "up to 65535", "host:http": "up to 65535", "host:-1": "up to 65535",
		"::1:7174": "[::1]:7174", "::1:45000": "[::1]:45000", ":::7174": "[::]:7174",
		"[::1": "HOST:PORT", "a:b:c": "HOST:PORT", "host 7174": "HOST:PORT", "192.0.2.1/24": "HOST:PORT", "false": "--crc=false",
	} {
		if got, err := completeAddress(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %q and %v, want an error with %q", typed, got, err, want)
		}
	}
}

func TestListenersAreNamedSoThatTheyCanBeDialled(t *testing.T) {
	for _, c := range []struct {
		asked, bound, want string
		everywhere         bool
	}{
		{"localhost:0", "127.0.0.1:4000", "127.0.0.1:4000", false},
		{"[::1]:0", "[::1]:4000", "[::1]:4000", false},
		{"0.0.0.0:0", "[::]:4000", "127.0.0.1:4000", true},
		{"[::]:4000", "[::]:4000", "[::1]:4000", true},
		{"sctp+udp://127.0.0.1:0", "127.0.0.1:4000", "sctp+udp://127.0.0.1:4000", false},
	} {
		got, everywhere := dialable(c.asked, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.bound)))
		if got != c.want || everywhere != c.everywhere {
			t.Errorf("%+v: got %q and %v", c, got, everywhere)
		}
	}
}
