package shop;

import io.reliableamqp.test.RabbitNode;
import java.util.ArrayList;
import java.util.List;

/** Runs an application beside a private broker until it prints a text. Arguments: the text, then the command. */
final class OnPrivateBroker {

    private OnPrivateBroker() {}

    public static void main(String[] arguments) throws Exception {
        try (RabbitNode node = RabbitNode.start()) {
            List<String> command = new ArrayList<>(List.of(arguments).subList(1, arguments.length));
            command.addAll(List.of("--spring.rabbitmq.addresses=127.0.0.1:" + node.port(), "--server.port=0"));
            Process application =
                    new ProcessBuilder(command).redirectErrorStream(true).start();
            Runtime.getRuntime().addShutdownHook(new Thread(application::destroyForcibly));
            boolean printed =
                    application.inputReader().lines().peek(System.out::println).anyMatch(line -> line.contains(arguments[0]));
            System.exit(printed ? 0 : 1);
        }
    }
}
