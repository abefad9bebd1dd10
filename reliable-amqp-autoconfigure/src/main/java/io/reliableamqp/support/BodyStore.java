package io.reliableamqp.support;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps the bodies that a listener holds on the heap, up to a limit, and the rest in temporary files. A prefetch counts
 * messages and not bytes, and giving messages back would cost their order.
 */
public final class BodyStore {
    private static final Logger log = LoggerFactory.getLogger(BodyStore.class);
    private static final long HEAP_BYTES = 64L * 1024 * 1024;
    private static final long FILE_BYTES = 64L * 1024 * 1024;
    /** A file would make these slow, so the heap takes a further prefetch of them. */
    private static final int SMALL_BODY = 16 * 1024;

    private static final long HEAP_BYTES_WITH_SMALL = HEAP_BYTES + 1024L * SMALL_BODY;

    private final AtomicLong onHeap = new AtomicLong();
    private @Nullable Segment writing;
    private volatile boolean warned;

    /** Blocks while it writes to a file. */
    public StoredBody store(byte[] body) {
        boolean heapIsFull = onHeap.get() > (body.length > SMALL_BODY ? HEAP_BYTES : HEAP_BYTES_WITH_SMALL);
        if (heapIsFull) {
            try {
                return spill(body);
            } catch (IOException e) {
                if (!warned) {
                    warned = true;
                    log.warn("Bodies stay on the heap, since java.io.tmpdir cannot take them: {}", Text.oneLine(e));
                }
            }
        }
        onHeap.addAndGet(body.length);
        return new OnHeap(body, heapIsFull);
    }

    private synchronized StoredBody spill(byte[] body) throws IOException {
        long offset = writing == null ? -1 : writing.append(body);
        if (writing == null || offset < 0) {
            writing = new Segment();
            offset = writing.append(body);
        }
        return new InFile(writing, offset, body.length, Sha256.of(body));
    }

    private final class OnHeap implements StoredBody {
        private final byte[] body;
        private final boolean unspilled;
        private final AtomicBoolean released = new AtomicBoolean();

        OnHeap(byte[] body, boolean unspilled) {
            this.body = body;
            this.unspilled = unspilled;
        }

        @Override
        public boolean isUnspilled() {
            return unspilled;
        }

        @Override
        public int length() {
            return body.length;
        }

        @Override
        public byte[] bytes() {
            return body;
        }

        @Override
        public byte[] digest() {
            return Sha256.of(body);
        }

        @Override
        public void release() {
            if (released.compareAndSet(false, true)) {
                onHeap.addAndGet(-body.length);
            }
        }
    }

    @SuppressWarnings("ArrayRecordComponent")
    private record InFile(Segment segment, long offset, int length, byte[] digest) implements StoredBody {
        @Override
        public byte[] bytes() {
            return segment.read(offset, length);
        }

        @Override
        public void release() {
            segment.release(offset);
        }
    }

    /** A file that is closed with its last body. It is no {@code FileChannel}, which an interrupted handler would close. */
    private static final class Segment {
        private final File path;
        private final RandomAccessFile file;
        private final Set<Long> offsets = new HashSet<>();
        private long end;

        Segment() throws IOException {
            path = Files.createTempFile("reliable-amqp-", ".bodies").toFile();
            file = new RandomAccessFile(path, "rw");
            // Where an open file may be deleted, not even a crash leaves payloads behind.
            boolean unused = path.delete();
        }

        /** Returns the offset, or -1 if the file is full or closed. */
        synchronized long append(byte[] body) throws IOException {
            if (end >= FILE_BYTES) {
                return -1;
            }
            long offset = end;
            file.seek(offset);
            file.write(body);
            end += body.length;
            offsets.add(offset);
            return offset;
        }

        synchronized byte[] read(long offset, int length) {
            try {
                byte[] body = new byte[length];
                file.seek(offset);
                file.readFully(body);
                return body;
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        synchronized void release(long offset) {
            if (offsets.remove(offset) && offsets.isEmpty()) {
                end = FILE_BYTES;
                try {
                    file.close();
                    Files.deleteIfExists(path.toPath());
                } catch (IOException e) {
                    log.debug("Could not remove a file of bodies", e);
                }
            }
        }
    }
}
