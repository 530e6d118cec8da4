package fault_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/iwarp/iwarp/fault"
)

var spellings = map[string][]string{
	"reset,at=3":                               {"reset@3", " Reset at 3 ", "reset:at=3", "RESET, at = 3,"},
	"bad-crc,every=2":                          {"bad_crc,every=2", "bad crc every 2", "badcrc:every:2"},
	"delay=50ms,chance=0.05":                   {"delay 50 ms, chance 5 %", "delay:0.05s,chance=.05"},
	"delay=1µs":                                {"delay=1us"},
	"stall,from=server":                        {"stall,from=responder", "stall,to=client"},
	"stall=2s,kind=startup":                    {"stall=2s,start-up"},
	"split=1,kind=send+read-request":           {"split=1,kind=send,read", "split 1 kind send|read_request", "split=1,kind=send,kind=read"},
	"terminate=0/1/255,at=2,every=3":           {"terminate=0/1/0xFF,every=3@2", "terminate=00/01/255 at 2 every 3"},
	"bad-stag,from=client,kind=atomic-request": {"bad-stag,from=initiator,atomic"},
	"bad-msn":                                  {"bad-msn,from=both"},
}

func TestAFaultCanBeTypedInManyWays(t *testing.T) {
	for want, others := range spellings {
		for _, typed := range append(others, want) {
			if f, err := fault.Parse(typed); err != nil || f.String() != want {
				t.Errorf("%q gives %v, %v; want %s", typed, f, err, want)
			}
		}
	}
}

func TestABadFaultIsExplained(t *testing.T) {
	for typed, want := range map[string]string{
		"":                          "begin with one of split, delay",
		"drop":                      "begin with one of",
		"delay":                     "needs a length",
		"delay=50":                  "have a unit",
		"stall=-1s":                 "above 0",
		"split=0":                   "from 1",
		"reset=3":                   "write reset,at=3",
		"reset,at=0":                "from 1",
		"reset,at":                  "at needs a value",
		"reset,at=1,at=2":           "repeats",
		"reset,from=client,to=both": "repeats",
		"reset,bad-crc":             "is not one of",
		"reset,from=left":           "client or server",
		"reset,kind=writ":           "read-response",
		"reset,chance=5":            "5%",
		"reset,chance=nan":          "5%",
		"terminate=3":               "layer/type/code",
		"terminate=1/2/256":         "layer/type/code",
		"terminate=16/0/0":          "up to 15",
		"bad-msn,kind=write":        "does not apply to the kind write",
		"bad-stag,kind=send":        "does not apply to the kind send",
		"bad-crc,kind=startup":      "does not apply to the start-up",
		"delay=1s,startup,send":     "two faults",
	} {
		if _, err := fault.Parse(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v; want %q", typed, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for typed := range spellings {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if first, err := fault.Parse(typed); err == nil {
			if again, err := fault.Parse(first.String()); err != nil || !reflect.DeepEqual(first, again) {
				t.Errorf("%q prints as %q, which gives %v, %v", typed, first, again, err)
			}
		}
	})
}
