package control

import (
	"cmp"
	"net"

	"golang.org/x/sys/unix"
)

const isSupported = true

// peerOf returns the user ID at a socket's other end.
func peerOf(socket *net.UnixConn) (int, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	failure := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = cmp.Or(failure, err); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

func ownerOf(path string) (int, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return int(info.Uid), err
}
