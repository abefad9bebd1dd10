package io.reliableamqp.test;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** One proxied connection. Each way has a reader and a writer, so that delayed bytes hold up no others. */
final class Link {

    static final int SOCKET_BUFFER = 64 * 1024;

    /** Per direction: 2 GB a second at a round trip of 2 ms, yet a server that stops reading is soon felt. */
    private static final int BYTES_IN_FLIGHT = 2 * 1024 * 1024;

    private final Socket client;
    private final Socket server = new Socket();
    private final Network network;
    private final Consumer<Link> onClose;
    private final Runnable cutAll;
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private volatile boolean lostReplies;
    private volatile boolean closed;

    Link(Socket client, Network network, Consumer<Link> onClose, Runnable cutAll) {
        this.client = client;
        this.network = network;
        this.onClose = onClose;
        this.cutAll = cutAll;
    }

    void connect(int port) {
        fork(() -> {
            for (Socket socket : List.of(client, server)) {
                socket.setTcpNoDelay(true);
                socket.setReceiveBufferSize(SOCKET_BUFFER);
            }
            network.awaitFlow();
            server.connect(new InetSocketAddress(Support.ADDRESS, port));
            for (Direction direction : List.of(new Direction(client, server), new Direction(server, client))) {
                fork(direction::read);
                fork(direction::write);
            }
        });
    }

    boolean lostReplies() {
        return lostReplies;
    }

    void close() {
        closed = true;
        onClose.accept(this);
        Support.run(client::close);
        Support.run(server::close);
        threads.forEach(Thread::interrupt);
    }

    private void fork(Support.Action work) {
        Support.daemon("proxy-link", () -> {
            // Listed before the check, so that a close either is seen here or interrupts this thread.
            threads.add(Thread.currentThread());
            try {
                if (!closed) {
                    work.run();
                }
            } catch (IOException | InterruptedException ended) {
                close();
            }
        });
    }

    /** Bytes on their way. None marks the end of the stream. */
    private static final class Chunk {
        final byte[] bytes;
        final long dueNanos;

        Chunk(byte[] bytes, long dueNanos) {
            this.bytes = bytes;
            this.dueNanos = dueNanos;
        }
    }

    private final class Direction {
        private final Socket from;
        private final Socket to;
        private final boolean replies;
        private final BlockingQueue<Chunk> chunks = new LinkedBlockingQueue<>();
        private final Semaphore room = new Semaphore(BYTES_IN_FLIGHT);

        Direction(Socket from, Socket to) {
            this.from = from;
            this.to = to;
            this.replies = from.equals(server);
        }

        void read() throws InterruptedException {
            byte[] buffer = new byte[SOCKET_BUFFER];
            int count;
            do {
                count = readOrEnd(buffer);
                network.awaitFlow();
                room.acquire(count);
                chunks.add(new Chunk(Arrays.copyOf(buffer, count), System.nanoTime() + network.oneWayNanos()));
            } while (count > 0);
        }

        /** A reset also waits its turn, behind the bytes before it and behind a stall. */
        private int readOrEnd(byte[] buffer) {
            try {
                return Math.max(0, from.getInputStream().read(buffer));
            } catch (IOException reset) {
                return 0;
            }
        }

        void write() throws IOException, InterruptedException {
            for (Chunk chunk = nextDue(); chunk.bytes.length > 0; chunk = nextDue()) {
                if (!dropsNext()) {
                    Network.Passage passage = network.pass(chunk.bytes.length);
                    try {
                        to.getOutputStream().write(chunk.bytes, 0, passage.bytes());
                    } finally {
                        if (passage.thenCut()) {
                            cutAll.run();
                        }
                    }
                }
                room.release(chunk.bytes.length);
            }
            close();
        }

        private boolean dropsNext() {
            // Under the network's lock, so that whoever clears the fault sees every link that it harmed.
            synchronized (network) {
                if (replies && network.dropsReplies()) {
                    lostReplies = true;
                }
                return replies && lostReplies;
            }
        }

        private Chunk nextDue() throws InterruptedException {
            Chunk chunk = chunks.take();
            while (!closed && chunk.dueNanos - System.nanoTime() > 0) {
                LockSupport.parkNanos(chunk.dueNanos - System.nanoTime());
            }
            network.awaitFlow();
            return chunk;
        }
    }
}
