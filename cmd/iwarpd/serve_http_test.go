package main

import (
	"io"
	"net/http"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["get"] = get }

// get STATUS URL fetches from the script's own server, and makes the body stdout.
func get(ts *testscript.TestScript, _ bool, args []string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // and no proxy
	response, err := client.Get(args[1])
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), response.Body)
	if ts.Check(err); strconv.Itoa(response.StatusCode) != args[0] {
		ts.Fatalf("the status is %s", response.Status)
	}
}
