package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;

/** Every message is compared with ten patterns and ten types. The backlog has the ten types in turn. */
@ReliableListener(queue = Round.QUEUE)
record TwentyMethods(Work work) {

    static String typeOf(int number) {
        return "Kind" + (number * 2 + 1);
    }

    @ReliableHandler(routingKeys = "kind0.*")
    void on00(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind1")
    void on01(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind2.*")
    void on02(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind3")
    void on03(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind4.*")
    void on04(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind5")
    void on05(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind6.*")
    void on06(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind7")
    void on07(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind8.*")
    void on08(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind9")
    void on09(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind10.*")
    void on10(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind11")
    void on11(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind12.*")
    void on12(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind13")
    void on13(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind14.*")
    void on14(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind15")
    void on15(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind16.*")
    void on16(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind17")
    void on17(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(routingKeys = "kind18.*")
    void on18(byte[] body) {
        work.handle(body);
    }

    @ReliableHandler(type = "Kind19")
    void on19(byte[] body) {
        work.handle(body);
    }
}
