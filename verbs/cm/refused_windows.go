package cm

import "golang.org/x/sys/windows"

const errnoRefused = windows.WSAECONNREFUSED
