package io.reliableamqp.actuate;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.beans.BeanWrapper;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.boot.actuate.endpoint.web.WebEndpointResponse;
import org.springframework.core.io.ClassPathResource;
import org.springframework.util.MimeType;
import org.springframework.web.context.request.RequestAttributes;
import org.springframework.web.context.request.RequestContextHolder;

/** What the browser needs. Scripts and style are files of their own, so that a strict content policy allows them. */
final class Page {

    /** The browser asks for a file beside {@code page}, or under it if the address ends in a slash. */
    private static final Pattern FILE = Pattern.compile("(?:page/)?([a-z-]+[.](js|css))");

    private Page() {}

    static WebEndpointResponse<Object> part(String path) {
        Matcher file = FILE.matcher(path);
        if (file.matches()) {
            return file(file.group(1), file.group(2).equals("js") ? "text/javascript" : "text/css");
        }
        return switch (path) {
            case "page" -> file("index.html", "text/html");
            case "csrf" -> new WebEndpointResponse<>(csrf().with("now", System.currentTimeMillis()));
            default -> new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
        };
    }

    private static WebEndpointResponse<Object> file(String name, String type) {
        ClassPathResource file = new ClassPathResource("page/" + name, Page.class);
        return file.exists()
                ? new WebEndpointResponse<>(file, MimeType.valueOf(type + ";charset=UTF-8"))
                : new WebEndpointResponse<>(WebEndpointResponse.STATUS_NOT_FOUND);
    }

    /** Spring Security leaves its token in the servlet request. We do not depend on its classes. */
    private static Json csrf() {
        RequestAttributes request = RequestContextHolder.getRequestAttributes();
        Object token = request == null ? null : request.getAttribute("_csrf", RequestAttributes.SCOPE_REQUEST);
        if (token == null) {
            return new Json();
        }
        BeanWrapper properties = new BeanWrapperImpl(token);
        return new Json()
                .with("header", properties.getPropertyValue("headerName"))
                .with("token", properties.getPropertyValue("token"));
    }
}
