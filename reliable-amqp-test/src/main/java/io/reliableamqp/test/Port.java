package io.reliableamqp.test;

import java.io.IOException;
import java.net.DatagramSocket;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.concurrent.ThreadLocalRandom;

/**
 * A loopback TCP port that stays ours while its server is down. It lies below the ephemeral range, so
 * no outgoing connection takes it. Holding the UDP port of the same number keeps other JVMs off it,
 * and that lock ends with this JVM.
 */
final class Port implements AutoCloseable {

    private static final int FIRST = 26_000;
    private static final int END = 32_000;

    private final DatagramSocket lock;
    private final int number;

    private Port(int number) throws IOException {
        this.number = number;
        this.lock = new DatagramSocket(address());
    }

    static Port reserve() {
        for (int attempt = 0; attempt < 200; attempt++) {
            try {
                Port port = new Port(ThreadLocalRandom.current().nextInt(FIRST, END));
                if (port.isFree()) {
                    return port;
                }
                port.close();
            } catch (IOException reservedByAnother) {
                // Try another number.
            }
        }
        throw new IllegalStateException("No free loopback port between " + FIRST + " and " + END);
    }

    int number() {
        return number;
    }

    InetSocketAddress address() {
        return new InetSocketAddress(Support.ADDRESS, number);
    }

    private boolean isFree() {
        try (ServerSocket probe = new ServerSocket()) {
            probe.bind(address());
            return true;
        } catch (IOException inUse) {
            return false;
        }
    }

    @Override
    public void close() {
        lock.close();
    }
}
