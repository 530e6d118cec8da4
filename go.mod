module github.com/iwarp/iwarp

go 1.26.0

require golang.org/x/sys v0.51.0

require github.com/HdrHistogram/hdrhistogram-go v1.4.0
