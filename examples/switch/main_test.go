package main

func Example() {
	main()
	// Output:
	// as text: the server offers 1048576 bytes
	// by RDMA: read 1048576 bytes on the same connection, and their digest is right
}
