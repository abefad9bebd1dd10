package io.reliableamqp.test;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Tells Erlang nodes each other's ports, in place of epmd. The real one detaches itself and stays for
 * ever, and an installation's scripts do not say where it is; this one ends with the JVM.
 */
final class PortMapper {

    private static final int NAMES = 110;
    private static final int REGISTERED = 118;
    private static final int FOUND = 119;
    private static final int REGISTER = 120;
    private static final int FIND = 122;
    private static final int NAME_LENGTH_OFFSET = 8;

    static final PortMapper INSTANCE = new PortMapper();

    private final ServerSocket listener = Support.call(() -> new ServerSocket(0, 50, Support.ADDRESS));
    private final Map<String, byte[]> registrations = new ConcurrentHashMap<>();
    private final AtomicInteger incarnations = new AtomicInteger(100);

    private PortMapper() {
        Support.daemon("port-mapper", () -> {
            while (true) {
                Socket socket = Support.call(listener::accept);
                Support.daemon("port-mapper-client", () -> serve(socket));
            }
        });
    }

    int port() {
        return listener.getLocalPort();
    }

    private void serve(Socket socket) {
        try (socket) {
            DataInputStream in = new DataInputStream(socket.getInputStream());
            DataOutputStream out = new DataOutputStream(socket.getOutputStream());
            int length = in.readUnsignedShort();
            int request = in.readUnsignedByte();
            byte[] body = in.readNBytes(length - 1);
            switch (request) {
                case REGISTER -> register(body, in, out);
                case FIND -> find(new String(body, UTF_8), out);
                case NAMES -> list(out);
                default -> throw new IOException("Unknown request " + request);
            }
        } catch (IOException gone) {
            // The node was killed, which is what it is for.
        }
    }

    /** A registration lasts as long as its connection. */
    private void register(byte[] node, DataInputStream in, DataOutputStream out) throws IOException {
        String name = new String(node, NAME_LENGTH_OFFSET + 2, unsignedShort(node, NAME_LENGTH_OFFSET), UTF_8);
        registrations.put(name, node);
        try {
            out.write(
                    reply(REGISTERED, 4).putInt(incarnations.incrementAndGet()).array());
            in.transferTo(OutputStream.nullOutputStream());
        } finally {
            registrations.remove(name, node);
        }
    }

    private void find(String name, DataOutputStream out) throws IOException {
        byte[] node = registrations.get(name);
        out.write(
                node == null
                        ? new byte[] {FOUND, 1}
                        : reply(FOUND, node.length).put(node).array());
    }

    private void list(DataOutputStream out) throws IOException {
        StringBuilder names = new StringBuilder();
        registrations.forEach(
                (name, node) -> names.append("name " + name + " at port " + unsignedShort(node, 0) + "\n"));
        byte[] text = names.toString().getBytes(UTF_8);
        out.write(ByteBuffer.allocate(4 + text.length).putInt(port()).put(text).array());
    }

    private static ByteBuffer reply(int type, int bodyLength) {
        return ByteBuffer.allocate(2 + bodyLength).put((byte) type).put((byte) 0);
    }

    private static int unsignedShort(byte[] bytes, int offset) {
        return Short.toUnsignedInt(ByteBuffer.wrap(bytes).getShort(offset));
    }
}
