// Package soak has the test that holds many connections and churns many more, with verified data
// and random faults, and then looks for leaked goroutines, descriptors and memory. Its flags -held,
// -churned and -seed set the size; without them it takes a few seconds.
package soak
